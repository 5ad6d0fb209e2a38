hotshape_unit_tests(amd hotshape-harness hotshape-core)
