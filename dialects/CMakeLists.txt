hotshape_room(dialects hotshape-core hotshape-mlir)
hotshape_add_subfolders()
