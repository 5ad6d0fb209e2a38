hotshape_room(import hotshape-dialects hotshape-reference)
