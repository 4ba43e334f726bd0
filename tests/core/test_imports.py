"""What import-linter's contracts leave out: a cycle through a package's own `__init__`."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_by_any_route():
    graph = grimp.build_graph("shrinkwise", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # raises a CycleError that names one
    assert order.index("shrinkwise.core.errors") < order.index("shrinkwise")
