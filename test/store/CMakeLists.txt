hotshape_unit_tests(store hotshape-jit)
