#include "control/controller/webhook/review.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "control/capture/plan.h"
#include "control/config/wording.h"
#include "control/kube/json.h"
#include "control/kube/tree.h"
#include "control/process/random_id.h"

namespace outrider::webhook {
namespace {

using kube::Json;

// Some lists are searched once for each container.
constexpr size_t kMaxContainers = 1024;

// Fills in `response`. Whatever the injection does not touch is in no patch, so it cannot be lost.
Verdict Admit(const Json& object, const inject::MeshRequest& request, Json& response) {
  yaml::Node pod = kube::ToNode(object);
  inject::Notes notes;
  const size_t containers =
      pod["spec"]["containers"].children.size() + pod["spec"]["initContainers"].children.size();
  const absl::Status status =
      containers > kMaxContainers
          ? config::Invalid("it has more than ", kMaxContainers, " containers")
          : inject::MeshPod(request, pod, notes);
  response["allowed"] = status.ok();
  if (!status.ok()) {
    response["status"] = {{"code", 403},
                          {"message", absl::StrCat("the pod cannot be meshed: ", status.message(),
                                                   ". To leave it out of the mesh, annotate it ",
                                                   inject::kOptOutAnnotation, ": \"false\"")}};
    return Verdict::kRefused;
  }
  for (const std::string& note : notes) {
    response["warnings"].push_back(
        absl::StrCat("outrider: ", absl::StripPrefix(note, "warning: ")));
  }
  if (const Json patch = Json::diff(object, kube::ToJson(pod)); !patch.empty()) {
    response["patchType"] = "JSONPatch";
    response["patch"] = absl::Base64Escape(kube::FormatJson(patch));
  }
  return pod["metadata"]["annotations"][capture::kPlanAnnotation].is_null() ? Verdict::kSkipped
                                                                            : Verdict::kMeshed;
}

}  // namespace

absl::StatusOr<Answer> Review(absl::string_view text, const inject::MeshSettings& settings,
                              absl::FunctionRef<std::string(const std::string&)> security_level) {
  const absl::StatusOr<Json> review = kube::ParseJson(text);
  if (!review.ok()) return review.status();
  const Json& request = kube::FieldAt(*review, {"request"});
  const Json& object = kube::FieldAt(request, {"object"});
  if (kube::TextAt(request, {"uid"}).empty() || kube::TextAt(request, {"operation"}) != "CREATE" ||
      kube::TextAt(object, {"apiVersion"}) != "v1" || kube::TextAt(object, {"kind"}) != "Pod") {
    return config::Invalid("expected an AdmissionReview of a pod's creation");
  }
  Json answer = {{"apiVersion", "admission.k8s.io/v1"}, {"kind", "AdmissionReview"}};
  Json& response = answer["response"];
  response["uid"] = kube::TextAt(request, {"uid"});
  const Verdict verdict =
      Admit(object,
            {.settings = settings,
             .security_level = security_level(kube::TextAt(request, {"namespace"})),
             .key = process::NewRandomId()},
            response);
  return Answer{verdict, kube::FormatJson(answer)};
}

}  // namespace outrider::webhook
