"""A libFuzzer target, which tools/fuzz builds and runs."""

def fuzzer(name, deps):
    # Any compiler can build this half, so the linters and editors know of it.
    native.cc_library(
        name = name + "_check",
        srcs = [name + ".cc"],
        deps = deps + [":target"],
        alwayslink = True,
    )
    native.cc_binary(
        name = name,
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = [name + "_check"],
    )
