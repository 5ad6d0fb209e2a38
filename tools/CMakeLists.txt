hotshape_add_subfolders()
