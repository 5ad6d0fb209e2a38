hotshape_unit_tests(passes hotshape-passes)
