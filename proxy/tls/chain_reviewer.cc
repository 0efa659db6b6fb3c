#include "proxy/tls/chain_reviewer.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <chrono>
#include <ctime>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "absl/memory/memory.h"
#include "proxy/tls/anchors.h"

namespace outrider::tls {
namespace {

constexpr std::chrono::seconds kRereadPeriod{1};
constexpr size_t kMaxKnownChains = 64;

struct DerChain {
  static DerChain FromPem(const std::string& pem) {
    DerChain chain;
    const Owned<BIO> input(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
    while (const Owned<X509> next{PEM_read_bio_X509(input.get(), nullptr, nullptr, nullptr)}) {
      (chain.leaf.empty() ? chain.leaf : chain.rest) += ToDer(*next);
    }
    ERR_clear_error();
    return chain;
  }

  std::string leaf;
  std::string rest;
};

}  // namespace

struct ChainReviewer::State {
  std::shared_ptr<const Anchors> CurrentAnchors() {
    const std::scoped_lock lock(mutex);
    if (const auto now = std::chrono::steady_clock::now(); now >= next_reading) {
      next_reading = now + kRereadPeriod;
      authorities->Refresh(round);
    }
    return authorities->current();
  }

  // A resumed session has only its leaf, so that is tried with the chains that others have shown.
  std::optional<CertificationPath> Verify(const Anchors& anchors, const DerChain& chain) {
    std::set<std::string> candidates = {chain.rest};
    if (const std::scoped_lock lock(mutex); chain.rest.empty()) {
      candidates.insert(known_chains.begin(), known_chains.end());
    }
    for (const std::string& rest : candidates) {
      const std::optional<CertificationPath> path =
          anchors.Verify(*FromDer(chain.leaf + rest), role, /*security_level=*/0);
      if (!path) continue;
      const std::scoped_lock lock(mutex);
      if (known_chains.size() == kMaxKnownChains && !known_chains.contains(rest)) {
        known_chains.erase(known_chains.begin());
      }
      known_chains.insert(rest);
      return path;
    }
    return std::nullopt;
  }

  const std::shared_ptr<Reloader<const Anchors>> authorities;
  const Anchors::Role role;

  std::mutex mutex;  // Guards what follows.
  uint64_t round = 0;
  std::chrono::steady_clock::time_point next_reading;
  std::set<std::string> known_chains;
};

absl::StatusOr<std::unique_ptr<ChainReviewer>> ChainReviewer::Start(const std::string& ca,
                                                                    Peers peers,
                                                                    const PemSupplier& supplier) {
  auto authorities = Anchors::Follow(ca, supplier);
  if (!authorities.ok()) return authorities.status();
  const Anchors::Role role =
      peers == Peers::kClients ? Anchors::Role::kClient : Anchors::Role::kServer;
  return absl::WrapUnique(new ChainReviewer(
      absl::WrapUnique(new State{.authorities = *std::move(authorities), .role = role})));
}

ChainReviewer::ChainReviewer(std::unique_ptr<State> state) : state_(std::move(state)) {}

ChainReviewer::~ChainReviewer() = default;

bool ChainReviewer::Trusts(absl::FunctionRef<std::string()> pem, Basis& basis) {
  const std::shared_ptr<const Anchors> anchors = state_->CurrentAnchors();
  if (std::time(nullptr) < basis.expiry && anchors->Hold({basis.expiry, basis.anchor})) return true;
  const DerChain chain = DerChain::FromPem(pem());
  if (chain.leaf.empty()) return false;
  const std::optional<CertificationPath> path = state_->Verify(*anchors, chain);
  if (path) basis = {path->expiry, path->anchor};
  return path.has_value();
}

}  // namespace outrider::tls
