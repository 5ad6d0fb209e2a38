hotshape_unit_tests(codegen hotshape-simulator)
