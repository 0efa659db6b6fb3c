#include "proxy/tls/certificate_chooser.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"

namespace outrider::tls {
namespace {

// Sorted and in lower case. The common name counts only without DNS names (RFC 6125 §6.4.4).
std::vector<std::string> NamesOf(const X509& certificate) {
  std::vector<std::string> names = AlternativeNames(certificate, GEN_DNS);
  const X509_NAME* subject = X509_get_subject_name(&certificate);
  const int common_name = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (names.empty() && common_name >= 0) {
    names.emplace_back(Bytes(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, common_name))));
  }
  for (std::string& name : names) absl::AsciiStrToLower(&name);
  std::ranges::sort(names);
  return names;
}

void AddIfNewKeyType(CertificateChooser::Choice& choice, const KeyPair& pair) {
  const auto type_of = [](const KeyPair* each) { return EVP_PKEY_get_base_id(each->key.get()); };
  if (std::ranges::find(choice, type_of(&pair), type_of) == choice.end()) choice.push_back(&pair);
}

}  // namespace

CertificateChooser::CertificateChooser(std::vector<KeyPair> pairs) : pairs_(std::move(pairs)) {
  const std::vector<std::string> first_names = NamesOf(*pairs_.front().leaf);
  for (const KeyPair& pair : pairs_) {
    const std::vector<std::string> names = NamesOf(*pair.leaf);
    for (const std::string& name : names) AddIfNewKeyType(by_name_[name], pair);
    if (names == first_names) AddIfNewKeyType(fallback_, pair);
  }
}

const CertificateChooser::Choice& CertificateChooser::Choose(std::string name) const {
  absl::AsciiStrToLower(&name);
  if (name.ends_with('.')) name.pop_back();
  auto found = by_name_.find(name);
  if (const size_t dot = name.find('.'); found == by_name_.end() && dot != std::string::npos) {
    found = by_name_.find(name.replace(0, dot, 1, '*'));
  }
  return found != by_name_.end() ? found->second : fallback_;
}

}  // namespace outrider::tls
