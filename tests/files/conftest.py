import ast
import re

import pytest

import shrinkwise as sw


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """`sw.read` on a file with this content."""
    path = tmp_path_factory.mktemp("load") / "table.txt"

    def load(content, *columns, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return sw.read(path, *columns, **options)

    return load


@pytest.fixture(scope="module")
def follow_advice(load):
    """Read a file that is refused, with the named keywords as its message first spells them."""

    def follow_advice(content, *keywords, columns=None):
        with pytest.raises(sw.ShrinkwiseError) as refusal:
            load(content, columns)
        value = r"""\[.*?'\]|"[^"]*"|'[^']*'|True"""
        found = {each: re.search(f"{each}=({value})", str(refusal.value)) for each in keywords}
        assert all(found.values()), refusal.value
        return load(content, columns, **{each: ast.literal_eval(found[each][1]) for each in found})

    return follow_advice
