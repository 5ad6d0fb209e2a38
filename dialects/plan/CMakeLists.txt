hotshape_tablegen(hotshape-dialects PlanOps.td
                  PlanDialect.h.inc "-gen-dialect-decls -dialect=plan"
                  PlanDialect.cpp.inc "-gen-dialect-defs -dialect=plan"
                  PlanOps.h.inc -gen-op-decls PlanOps.cpp.inc -gen-op-defs)
