hotshape_room(import hotshape-dialects)
