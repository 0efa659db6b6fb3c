workspace(name = "outrider")

load("//tools/bazel:system_libraries.bzl", "system_libraries")

system_libraries(name = "system")

# Bazel would download these three; the stubs keep the build offline.
local_repository(
    name = "rules_cc",
    path = "tools/bazel/stubs/rules_cc",
)

local_repository(
    name = "rules_java",
    path = "tools/bazel/stubs/rules_java",
)

local_repository(
    name = "remote_coverage_tools",
    path = "tools/bazel/stubs/remote_coverage_tools",
)
