hotshape_room(reference hotshape-dialects)
