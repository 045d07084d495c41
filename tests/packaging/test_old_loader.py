"""oxipq-run on programs that bring the dynamic loader of glibc 2.17, which must not audit."""

import pytest

import conda_forge
from support.launcher import OURS, PRINT_VERSION
from support.project import make, missing, output_of
from support.tree import Tree, observe

PRINT_AUDITORS = """
#include <stdio.h>
#include <stdlib.h>
int main(void) { printf("%s", getenv("LD_AUDIT") ?: "none"); }
"""
# The launcher stands aside unless the library answers that it is not disabled.
STUB = f"""
int PQlibVersion(void) {{ return {OURS}; }}
const char *PQparameterStatus(const void *conn, const char *request) {{ return "0\\n"; }}
"""


@pytest.fixture(scope="module")
def conda():
    """A compiler with a whole glibc. conda-forge's 2.28 has the auditing of 2.35 backported."""
    prefix = conda_forge.fetch("gcc_impl_linux-64=14.3.0", "sysroot_linux-64=2.17")
    return prefix or missing("micromamba, mamba or conda")


@pytest.fixture
def build(conda, tmp_path):
    def build(output, source, *flags):
        (tmp_path / "source.c").write_text(source)
        libc = conda / "x86_64-conda-linux-gnu/sysroot/lib64"
        link = f"-Wl,--dynamic-linker={libc}/ld-linux-x86-64.so.2,--disable-new-dtags"
        flags = ["-fPIC", link, f"-Wl,-rpath,{libc}:{tmp_path}", *flags]
        gcc = conda / "bin/x86_64-conda-linux-gnu-gcc"
        output_of(gcc, "-o", output, "source.c", *flags, cwd=tmp_path)
        return tmp_path / output

    return build


@pytest.fixture
def tree(prefix, conda, build, tmp_path):
    """The launcher's modules for that glibc, with a stub in place of the library."""
    tree = Tree(prefix).copy_to(tmp_path / "prefix")
    modules = tree.prefix / "lib/oxipq"
    (modules / "preload.so").unlink(missing_ok=True)
    make(f"{modules}/preload.so", f"BUILT={modules}", f"CC={conda}/bin/x86_64-conda-linux-gnu-gcc")
    build(tree.library, STUB, "-shared", "-Wl,-soname,libpq.so.5")
    return tree


def test_it_is_not_audited(tree, build, environment):
    done = observe(tree.launcher, build("program", PRINT_AUDITORS), env=environment)
    assert (done.status, done.stdout, done.stderr) == (0, "none", "")


def test_it_runs_on_oxipq_despite_an_rpath_and_a_preload(tree, build, environment):
    source = "int PQlibVersion(void) { return 1; }"
    other = build("libpq.so.5", source, "-shared", "-Wl,-soname,libpq.so.5")
    client = build("client", PRINT_VERSION, other)
    assert output_of(client) == "1\n"
    done = observe(tree.launcher, client, env=environment | {"LD_PRELOAD": str(other)})
    assert (done.status, done.stdout, done.stderr) == (0, OURS, "")
