hotshape_room(core)
