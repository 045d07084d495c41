"""Our headers mean the same as stock 19's, with no name missing and only our version added."""

import dataclasses
import re
import shutil

import pytest

from support.headers import COMPILERS, Header, differences

HEADERS = ["libpq-fe.h", "libpq-events.h", "postgres_ext.h", "libpq/libpq-fs.h"]


def compare_declarations(stock, ours, _directory):
    return differences(stock.declarations(), ours.declarations())


def compare_macro_names(stock, ours, _directory, language="c99"):
    return differences(stock.macros(language), ours.macros(language))


def compare_measurements(stock, ours, directory, language="c++11"):
    probes = stock.probes()
    measured = [header.measure(probes, language, directory) for header in (stock, ours)]
    assert len(measured[0]) == len(probes) > 0
    return differences(*measured)


@pytest.fixture(params=HEADERS)
def headers(request, libraries, libpq19):
    return Header(libpq19, request.param), Header(libraries.ours, request.param)


def test_declarations(headers, tmp_path):
    assert compare_declarations(*headers, tmp_path) == []


@pytest.mark.parametrize("language", COMPILERS)
def test_macro_names(request, headers, tmp_path, language):
    found = compare_macro_names(*headers, tmp_path, language)
    added = (
        ["OXIPQ_VERSION"] if request.node.callspec.params["headers"].startswith("libpq-") else []
    )
    assert [line.partition(":")[0] for line in found] == added


@pytest.mark.parametrize("language", COMPILERS)
def test_types_layouts_and_values(headers, tmp_path, language):
    assert compare_measurements(*headers, tmp_path, language) == []


@pytest.fixture
def expbuffer_headers(libraries, libpq19, tmp_path):
    """Stock's pqexpbuffer.h does not stand alone: its includer must supply three things."""
    name, directory = "internal/pqexpbuffer.h", tmp_path / "include"
    (directory / "internal").mkdir(parents=True)
    needs = "#include <stdarg.h>\n#include <stddef.h>\n#include <stdbool.h>\n"
    text = (libpq19.includedir / name).read_text()
    text = re.sub(r"pg_attribute_printf\(.*?\)", "", text)
    (directory / name).write_text(needs + text)
    stock = dataclasses.replace(libpq19, includedir=directory)
    return Header(stock, name), Header(libraries.ours, name)


def test_pqexpbuffer_h(expbuffer_headers, tmp_path):
    stock, ours = expbuffer_headers
    spelt_out = {
        name: re.sub(r"(?<!\*)\bPQExpBuffer\b ?", "PQExpBufferData *", declaration)
        for name, declaration in stock.declarations().items()
    }
    assert differences(spelt_out, ours.declarations()) == []
    names = [{re.sub(r"\(\w+\)\)", "(_))", p) for p in side.probes()} for side in (stock, ours)]
    assert names[0] == names[1]
    probes = [probe for probe in stock.probes() if not probe.startswith("EXPANSION")]
    assert stock.measure(probes, "c99", tmp_path) == ours.measure(probes, "c99", tmp_path)
    assert len(ours.measure(probes, "c++11", tmp_path)) == len(probes)


@pytest.fixture
def altered(libraries, tmp_path):
    """`altered(old, new)` is our libpq-fe.h, and a copy of it with one edit."""

    def altered(old, new):
        copy = shutil.copytree(libraries.ours.includedir, tmp_path / "include")
        text = (copy / "libpq-fe.h").read_text()
        assert old in text
        (copy / "libpq-fe.h").write_text(text.replace(old, new))
        library = dataclasses.replace(libraries.ours, includedir=copy)
        return Header(libraries.ours, "libpq-fe.h"), Header(library, "libpq-fe.h")

    return altered


@pytest.mark.parametrize(
    ("compare", "old", "new", "culprit"),
    [
        (compare_declarations, "PQdb(const PGconn", "PQdb(PGconn", "PQdb"),
        (compare_declarations, "int PQflush(PGconn *conn);", "", "PQflush"),
        (compare_declarations, "struct pg_result", "struct result", "PGresult"),
        (compare_declarations, "int be_pid;", "int pid;", "PGnotify"),
        (compare_declarations, "} PGPing;", "} PGPing, Added;", "Added"),
        (compare_declarations, "} PGPing;", "} PGPing; struct added;", "struct added"),
        (compare_declarations, "PQPING_OK,", "PQPING_OK, PQPING_ADDED,", "PGPing"),
        (compare_macro_names, "#define LIBPQ_HAS_PIPELINING 1", "", "LIBPQ_HAS_PIPELINING"),
        (compare_macro_names, "<stdio.h>", "<stdio.h>\n#include <stdlib.h>", "EXIT_FAILURE"),
        (compare_measurements, "PQPING_OK,", "PQPING_OK = 1,", "PQPING_OK"),
        (compare_measurements, "LIMIT 65535", "LIMIT 65535u", "PQ_QUERY_PARAM_MAX_LIMIT"),
        (compare_measurements, "typedef char pqbool", "typedef int pqbool", "PQprintOpt.align"),
        (compare_measurements, "dbname, NULL, NULL)", 'dbname, "", NULL)', "PQsetdb("),
    ],
)
def test_a_difference_is_noticed(altered, tmp_path, compare, old, new, culprit):
    assert any(line.startswith(culprit) for line in compare(*altered(old, new), tmp_path))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('extern "C"', 'extern "C++"', "undefined (reference|symbol)"),
        ("char *relname;", "char relname[0];", "zero.size"),
    ],
)
def test_a_header_that_is_not_fit_for_cplusplus_is_noticed(altered, tmp_path, old, new, complaint):
    with pytest.raises(pytest.fail.Exception, match=complaint):
        compare_measurements(*altered(old, new), tmp_path)
