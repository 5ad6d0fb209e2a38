hotshape_unit_tests(tuning hotshape-jit)
