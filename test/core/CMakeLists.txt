hotshape_unit_tests(core hotshape-core)
