#include "control/inject/mesh.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "control/yaml/emitter.h"

namespace outrider::inject {
namespace {

yaml::Node Meshed(yaml::Node pod) {
  const MeshSettings settings = {.image = "outrider:test", .controller = "controller:7692"};
  Notes notes;
  EXPECT_EQ(MeshPod({.settings = settings, .key = "key"}, pod, notes), absl::OkStatus());
  return pod;
}

yaml::Node MeshedPod(absl::string_view spec, absl::string_view annotations = "") {
  return Meshed(
      yaml::Node::Literal(absl::StrCat("{apiVersion: v1, kind: Pod, metadata: {annotations: {",
                                       annotations, "}}, spec: {", spec, "}}")));
}

int64_t TokenLifeOf(const yaml::Node& pod) {
  const yaml::Node& sources = pod["spec"]["volumes"].children.all().at(1)["projected"]["sources"];
  return sources.children.all().at(0)["serviceAccountToken"]["expirationSeconds"].number();
}

TEST(MeshTest, AFifthOfTheTokensLifeOutlastsTheFinalGracePeriod) {
  yaml::Node pod = MeshedPod("containers: [{name: a}]");
  EXPECT_EQ(TokenLifeOf(pod), 3600);
  pod.Ensure("spec").Set("terminationGracePeriodSeconds", yaml::Node::Number(3600));
  EXPECT_EQ(TokenLifeOf(Meshed(pod)), 18'600);
  pod.Ensure("spec").Set("terminationGracePeriodSeconds", yaml::Node::Number(1'000'000'000));
  EXPECT_EQ(TokenLifeOf(Meshed(pod)), 604'800);
  const yaml::Node doubled = MeshedPod(
      "terminationGracePeriodSeconds: 3600, "
      "containers: [{name: a, lifecycle: {preStop: {exec: {command: [stop]}}}}]");
  EXPECT_EQ(TokenLifeOf(doubled), 36'600);
}

void ExpectResources(const yaml::Node& pod, size_t init_container, absl::string_view wanted) {
  const yaml::Node& found =
      pod["spec"]["initContainers"].children.all().at(init_container)["resources"];
  EXPECT_TRUE(found == yaml::Node::Literal(wanted)) << yaml::Emit(found, yaml::Notation::kJson);
}

TEST(MeshTest, NoRequestIsWrittenAsZeroWhileALimitRemains) {
  const yaml::Node pod =
      MeshedPod("containers: [{name: a}]",
                "outrider.internal/cpu-request: none, outrider.internal/cpu-limit: none, "
                "outrider.internal/memory-request: none");
  ExpectResources(pod, 0, "{requests: {memory: '0'}, limits: {memory: 256Mi}}");
  EXPECT_TRUE(Meshed(pod) == pod);
}

TEST(MeshTest, TheCaptureContainerAddsNothingToWhatThePodReserves) {
  const auto with = [](absl::string_view resources) {
    return MeshedPod(absl::StrCat("containers: [{name: a, resources: ", resources, "}]"));
  };
  for (const char* small :
       {"{requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 100m, memory: 64Mi}}",
        "{requests: {cpu: 100m, memory: 1Gi}}", "{}"}) {
    ExpectResources(with(small), 1, small);
  }
  ExpectResources(with("{limits: {cpu: 8, memory: 8Mi}}"), 1,
                  "{requests: {cpu: 500m, memory: 16Mi}, limits: {cpu: 500m, memory: 16Mi}}");
  ExpectResources(
      MeshedPod("containers: [{name: a}, {name: b, resources: {limits: {memory: 64Mi}}}]"), 1,
      "{limits: {memory: 64Mi}}");
}

}  // namespace
}  // namespace outrider::inject
