import conformance


def test_node_cases_pass_or_are_refused(runner, target):
    """Every case on `ref`. Elsewhere each compiles kernels, so one case per operator."""
    cases = conformance.load_cases()
    assert len(cases) > 1900
    if target != "ref":
        cases = {conformance.operator_of(case): case for case in cases}.values()
    may_be_refused = set(conformance.REFUSED_LIST.read_text().split())
    faults = {}
    for case in cases:
        outcome = conformance.run_case(runner, case, target)
        is_refused = outcome.verdict == "refused"
        if outcome.verdict in conformance.FAULTS or is_refused != (case.name in may_be_refused):
            faults[case.name] = outcome
    assert not faults
