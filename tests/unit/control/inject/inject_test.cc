#include "control/inject/inject.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <initializer_list>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "control/yaml/emitter.h"
#include "control/yaml/node.h"

namespace outrider::inject {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;

constexpr char kHttpPort[] = "ports: [{name: http, containerPort: 8080}]";

// A Deployment with one container. Each argument is one more line of the container or the pod.
std::string Deployment(absl::string_view container, absl::string_view pod = "") {
  return absl::StrCat(R"(apiVersion: apps/v1
kind: Deployment
metadata: {name: web}  # A comment.
spec:
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: app
        )",
                      container, "\n      ", pod, "\n");
}

std::string Service(absl::string_view port) {
  return absl::StrCat("---\napiVersion: v1\nkind: Service\nmetadata: {name: web}\n",
                      "spec:\n  selector: {app: web}\n  ports: [", port, "]\n");
}

std::string Json(const yaml::Node& node) { return yaml::Emit(node, yaml::Notation::kJson); }

// One run of the injector, on an input whose first object is a Deployment.
struct Injected {
  explicit Injected(absl::string_view input, InjectRequest request = {}) {
    request.default_image = "outrider:test";
    const absl::StatusOr<std::string> result = Inject("in.yaml", input, request, notes);
    error = std::string(result.status().message());
    text = result.value_or("");
    objects = yaml::Node::ParseStream(text).value().children.Copy();
  }

  const yaml::Node& spec() const { return objects.at(0)["spec"]["template"]["spec"]; }
  const yaml::Node& application() const { return spec()["containers"].children.all().at(0); }
  const yaml::Node& sidecar() const { return spec()["initContainers"].children.all().at(0); }

  // The sidecar's arguments that begin with `prefix`, without it.
  std::vector<std::string> Arguments(absl::string_view prefix) const {
    std::vector<std::string> values;
    for (const yaml::Node& argument : sidecar()["args"].children) {
      if (absl::StartsWith(argument.text, prefix))
        values.push_back(argument.text.substr(prefix.size()));
    }
    return values;
  }

  Notes notes;
  std::string error;
  std::string text;
  std::vector<yaml::Node> objects;
};

TEST(InjectTest, AWorkloadGetsANativeSidecarThatTakesItsPortsName) {
  const Injected result(Deployment(kHttpPort, "initContainers: [{name: migrate}]"));
  ASSERT_EQ(result.error, "");
  EXPECT_EQ(result.sidecar()["name"].text, "outrider");
  EXPECT_EQ(result.sidecar()["image"].text, "outrider:test");
  EXPECT_EQ(result.sidecar()["restartPolicy"].text, "Always");
  EXPECT_THAT(result.Arguments("--inbound="),
              ElementsAre("http=:7680=http://[$(OUTRIDER_POD_IP)]:8080"));
  EXPECT_EQ(
      Json(result.application()["ports"]),
      R"([{"name": "http", "containerPort": 7680}, {"name": "direct-8080", "containerPort": 8080}])");
  EXPECT_THAT(result.text, HasSubstr("metadata: {name: web}  # A comment.\n"));
}

TEST(InjectTest, ProbesStillGoToTheApplication) {
  const Injected result(
      Deployment(absl::StrCat(kHttpPort, "\n        livenessProbe: {tcpSocket: {port: http}}")));
  EXPECT_EQ(result.application()["livenessProbe"]["tcpSocket"]["port"].text, "direct-8080");
}

TEST(InjectTest, ASecondRunKeepsTheSettingsOfTheFirst) {
  const Injected first(Deployment(kHttpPort), {.settings = {.loopback = true}, .image = "old"});
  const Injected second(first.text, {.image = "new"});
  EXPECT_EQ(second.sidecar()["image"].text, "new");
  EXPECT_THAT(second.Arguments("--inbound="), ElementsAre("http=:7680=http://127.0.0.1:8080"));
}

TEST(InjectTest, AnErrorNamesThePlaceOrTheObject) {
  EXPECT_EQ(Injected("a: *b").error, R"(in.yaml:1:4: no anchor called "b" ends before this alias)");
  EXPECT_THAT(Injected(Deployment(kHttpPort, "hostNetwork: on")).error,
              HasSubstr(R"(Deployment "web": with hostNetwork)"));
}

TEST(PortChoiceTest, ByDefaultOnlyPortsKnownToBeHttpAreTaken) {
  const Injected result(
      Deployment("ports: [{name: grpc-api, containerPort: 1}, {name: db, containerPort: 2}, "
                 "{name: http-metrics, containerPort: 3}, {name: ws, containerPort: 4}, "
                 "{name: http, containerPort: 5, protocol: UDP}]"),
      {.settings = {.loopback = true}});
  EXPECT_THAT(result.Arguments("--inbound="),
              ElementsAre("grpc-api=:7680=h2c://127.0.0.1:1", "ws=:7681=http://127.0.0.1:4"));
}

TEST(PortChoiceTest, AServicesAppProtocolOutweighsTheName) {
  const Injected result(Deployment(kHttpPort) +
                        Service("{port: 80, targetPort: http, appProtocol: kubernetes.io/h2c}"));
  EXPECT_THAT(result.Arguments("--inbound="), ElementsAre(HasSubstr("=h2c://")));
}

TEST(PortChoiceTest, ARequestReplacesTheDefaultAndMustMatch) {
  const std::string input =
      Deployment("ports: [{name: http, containerPort: 1}, {name: api, containerPort: 2}]");
  EXPECT_THAT(Injected(input, {.ports = {"api=h2c"}}).Arguments("--inbound="),
              ElementsAre("api=:7680=h2c://[$(OUTRIDER_POD_IP)]:2"));
  EXPECT_EQ(Injected(input, {.ports = {"web"}}).error,
            R"(--port: no workload has the TCP port "web")");
}

TEST(PortChoiceTest, TheProxyAvoidsNumbersThatThePodUsesHoweverTheyAreSpelled) {
  const Injected result(
      Deployment("ports: [{name: http, containerPort: 0x1F90}, "
                 "{containerPort: 7_680}, {containerPort: 017012}]"));
  EXPECT_THAT(result.Arguments("--inbound="),
              ElementsAre("http=:7681=http://[$(OUTRIDER_POD_IP)]:8080"));
  EXPECT_THAT(result.Arguments("--admin="), ElementsAre(":7691"));
}

TEST(PortChoiceTest, AServiceThatTargetsTheNumberIsMovedToTheName) {
  const Injected result(Deployment(kHttpPort) + Service("{port: 80, targetPort: 8080}"));
  EXPECT_EQ(Json(result.objects.at(1)["spec"]["ports"]), R"([{"port": 80, "targetPort": "http"}])");
}

std::string WithHook(absl::string_view hook) {
  return Deployment(absl::StrCat(kHttpPort, "\n        lifecycle: {preStop: ", hook, "}"));
}

TEST(DrainHookTest, ASleepBecomesAWaitForADrainThatIsAtLeastAsLong) {
  const Injected result(WithHook("{exec: {command: [sleep, '10']}}"));
  EXPECT_EQ(Json(result.application()["lifecycle"]["preStop"]),
            R"({"httpGet": {"path": "/drained", "port": 7690}})");
  EXPECT_THAT(result.Arguments("--set=drain."), IsSupersetOf({"min_period=10s", "deadline=26s"}));
  EXPECT_THAT(result.notes, Contains(HasSubstr("at least the 10 s that it slept")));
}

TEST(DrainHookTest, AnotherHookIsKeptIfItWaitsAndRefusedIfItDoesNot) {
  constexpr char kWaits[] = R"({"exec": {"command": ["curl", "127.0.0.1:7690/drained"]}})";
  EXPECT_EQ(Json(Injected(WithHook(kWaits)).application()["lifecycle"]["preStop"]), kWaits);
  EXPECT_THAT(Injected(WithHook("{exec: {command: [quit]}}")).error,
              HasSubstr("does not wait for the drain"));
}

TEST(DrainHookTest, TheDrainMustFitTheGracePeriodWhichLbDelayLengthens) {
  EXPECT_THAT(Injected(Deployment(kHttpPort, "terminationGracePeriodSeconds: 4")).error,
              HasSubstr("raise it by at least 1"));
  const Injected result(Deployment(kHttpPort), {.settings = {.lb_delay = "15s"}});
  EXPECT_EQ(result.spec()["terminationGracePeriodSeconds"].number(), 45);
  EXPECT_THAT(result.Arguments("--set=drain."), Contains("min_period=17s"));
}

// Manifests and flags, drawn from the choices that injection treats differently.
std::pair<std::string, InjectRequest> RandomCase(std::mt19937& random) {
  const auto one_of = [&random](std::initializer_list<const char*> choices) {
    return std::string(choices.begin()[random() % choices.size()]);
  };
  std::string container = "ports:\n        - containerPort: 8080";
  container +=
      one_of({"", "\n          name: http", "\n          name: web\n          hostPort: 80"});
  container += one_of({"", "\n        - {name: grpc, containerPort: 7680, protocol: TCP}"});
  container += one_of({"", "\n        readinessProbe: {httpGet: {port: 8080}}"});
  container += one_of({"", "\n        lifecycle: {preStop: {sleep: {seconds: 3}}}",
                       "\n        lifecycle:\n          postStart: {exec: {command: [up]}}"});
  std::string input = Deployment(container, one_of({"", "terminationGracePeriodSeconds: 60",
                                                    "initContainers:\n      - name: migrate",
                                                    "volumes: [{name: data, emptyDir: {}}]"}));
  input += Service(one_of({"{port: 8080}", "{port: 80, targetPort: 8080}"}));
  if (random() % 3 == 0) {
    const yaml::Node objects = yaml::Node::ParseStream(input).value();
    input = absl::StrCat(R"({"apiVersion": "v1", "kind": "List", "items": )", Json(objects), "}\n");
  }
  InjectRequest request = {.ports = {one_of({"8080", "8080=h2c"})}};
  request.settings.lb_delay = one_of({"", "10s"});
  request.settings.tls_secret = one_of({"", "tls"});
  request.settings.controller = one_of({"", "controller:7700"});
  if (random() % 2 == 0) request.settings.outbound = {"9000=http://other"};
  return {input, request};
}

TEST(RemovalTest, UndoesAnyInjectionAndASecondInjectionChangesNothing) {
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    const auto [input, request] = RandomCase(random);
    SCOPED_TRACE(input);
    const Injected injected(input, request);
    ASSERT_EQ(injected.error, "");
    ASSERT_THAT(injected.text, HasSubstr("outrider:test"));
    ASSERT_EQ(Injected(injected.text).text, injected.text);
    const Injected removed(injected.text, {.remove = true});
    ASSERT_TRUE(removed.objects == yaml::Node::ParseStream(input)->children.all()) << removed.text;
    ASSERT_EQ(absl::StrContains(removed.text, "# A comment."),
              absl::StrContains(input, "# A comment."));
  }
}

}  // namespace
}  // namespace outrider::inject
