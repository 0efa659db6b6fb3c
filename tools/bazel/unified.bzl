"""Compiles a target's files as one translation unit.

Nearly all the time that a small file takes to compile or lint goes into the headers of libraries,
so this makes both several times faster. It also lets the compiler inline across a folder. The price
is that a name in an unnamed namespace must be unique within its target.
"""

def _unified_source(context):
    # Clang's analyzer looks into the included files only under this name.
    source = context.actions.declare_file("UnifiedSource_{}.cc".format(context.attr.target))
    lines = ['#include "{}"\n'.format(part.short_path) for part in context.files.parts]
    context.actions.write(source, "".join(lines))
    return DefaultInfo(files = depset([source]))

unified_source = rule(
    implementation = _unified_source,
    attrs = {"parts": attr.label_list(allow_files = [".cc"]), "target": attr.string()},
)

def unified_library(name, srcs, **attributes):
    """A cc_library."""
    parts = [source for source in srcs if source.endswith(".cc")]
    unified_source(name = name + "_source", parts = parts, target = name)
    native.cc_library(
        name = name,
        srcs = [name + "_source"] + [source for source in srcs if source not in parts],
        textual_hdrs = parts,
        linkstatic = True,
        **attributes
    )

def unified_test(name, deps, **attributes):
    """A GoogleTest program of all the files in its folder."""
    unified_library(
        name = name + "_cases",
        srcs = native.glob(["*.cc", "*.h"]),
        deps = deps + ["@system//:gmock_main"],
        alwayslink = True,
        testonly = True,
    )
    native.cc_test(name = name, size = "small", deps = [name + "_cases"], **attributes)
