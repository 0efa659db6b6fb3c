// Each is defined in the file of its name.
#pragma once

#include "control/doctor/report.h"
#include "control/doctor/survey.h"

namespace outrider::doctor {

// Returns false if the API server does not answer the caller.
bool CheckVersion(kube::Api& api, const std::string& context, Report& report);

void CheckClocks(const Survey& survey, Report& report);
void CheckRbac(const Survey& survey, Report& report);
void CheckController(const Survey& survey, Report& report);

// These two are for a cluster with an install.
void CheckWebhook(const Survey& survey, Report& report);
void CheckCertificates(const Survey& survey, Report& report);

// One pass over the pods serves both reports.
void CheckPods(const Survey& survey, Report& pods, Report& sidecars);

}  // namespace outrider::doctor
