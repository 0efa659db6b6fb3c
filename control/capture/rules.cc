#include "control/capture/rules.h"

#include <netinet/in.h>
// The kernel's headers must follow the C library's.
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#include <cerrno>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/capture/netfilter.h"

namespace outrider::capture {
namespace {

constexpr char kTable[] = "outrider";
constexpr char kInbound[] = "inbound";
constexpr char kOutbound[] = "outbound";
constexpr int32_t kDestinationNatPriority = -100;
constexpr uint32_t kLoopbackIndex = 1;  // In every network namespace.

// Where the destination is in each header.
constexpr uint32_t kIpv4DestinationOffset = 16;
constexpr uint32_t kIpv6DestinationOffset = 24;
constexpr uint32_t kTcpDestinationOffset = 2;

template <typename Value>
std::string InHostOrder(Value value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string InNetworkOrder(uint16_t port) { return InHostOrder(htons(port)); }

Ip LastOf(const Network& network) {
  Ip last = network.base;
  for (int bit = network.bits; bit < 128; ++bit) last.bytes[bit / 8] |= 0x80 >> (bit % 8);
  return last;
}

// Conditions, and then one action. Each condition loads a register and compares it.
class Rule {
 public:
  Rule& IfTcp(bool is) { return Meta(NFT_META_L4PROTO).Is(InHostOrder<uint8_t>(IPPROTO_TCP), is); }
  Rule& IfUser(uint32_t user) { return Meta(NFT_META_SKUID).Is(InHostOrder(user)); }
  Rule& IfByLoopback() { return Meta(NFT_META_OIF).Is(InHostOrder(kLoopbackIndex)); }

  Rule& IfToThisHost() {
    return Add("fib", Attributes()
                          .Number(NFTA_FIB_DREG, NFT_REG_1)
                          .Number(NFTA_FIB_RESULT, NFT_FIB_RESULT_ADDRTYPE)
                          .Number(NFTA_FIB_FLAGS, NFTA_FIB_F_DADDR))
        .Is(InHostOrder<uint32_t>(RTN_LOCAL));
  }

  Rule& IfTo(const PortRange& ports) {
    return Within(NFT_PAYLOAD_TRANSPORT_HEADER, kTcpDestinationOffset, InNetworkOrder(ports.first),
                  InNetworkOrder(ports.last));
  }

  Rule& IfTo(const Network& network) {
    const bool v4 = network.base.is_v4();
    return Meta(NFT_META_NFPROTO)
        .Is(InHostOrder<uint8_t>(v4 ? NFPROTO_IPV4 : NFPROTO_IPV6))
        .Within(NFT_PAYLOAD_NETWORK_HEADER, v4 ? kIpv4DestinationOffset : kIpv6DestinationOffset,
                network.base.Packed(), LastOf(network).Packed());
  }

  Rule& Pass() {
    const Attributes verdict = Attributes().Number(NFTA_VERDICT_CODE, NF_ACCEPT);
    return Load(NFT_REG_VERDICT, Attributes().Nested(NFTA_DATA_VERDICT, verdict));
  }

  // To this host, at the same port.
  Rule& Redirect() { return Add("redir", {}); }

  Rule& RedirectTo(uint16_t port) {
    return Load(NFT_REG_1, Value(InNetworkOrder(port)))
        .Add("redir", Attributes().Number(NFTA_REDIR_REG_PROTO_MIN, NFT_REG_1));
  }

  void AppendTo(const char* chain, Transaction& transaction) const {
    transaction.Add(NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND,
                    Attributes()
                        .Text(NFTA_RULE_TABLE, kTable)
                        .Text(NFTA_RULE_CHAIN, chain)
                        .Nested(NFTA_RULE_EXPRESSIONS, expressions_));
  }

 private:
  static Attributes Value(std::string_view bytes) {
    return Attributes().Bytes(NFTA_DATA_VALUE, bytes);
  }

  Rule& Add(const char* name, const Attributes& data) {
    expressions_.Nested(NFTA_LIST_ELEM,
                        Attributes().Text(NFTA_EXPR_NAME, name).Nested(NFTA_EXPR_DATA, data));
    return *this;
  }

  Rule& Meta(uint32_t key) {
    return Add("meta", Attributes().Number(NFTA_META_DREG, NFT_REG_1).Number(NFTA_META_KEY, key));
  }

  Rule& Load(uint32_t into, const Attributes& data) {
    return Add("immediate",
               Attributes().Number(NFTA_IMMEDIATE_DREG, into).Nested(NFTA_IMMEDIATE_DATA, data));
  }

  Rule& Is(std::string_view bytes, bool equal = true) {
    return Add("cmp", Attributes()
                          .Number(NFTA_CMP_SREG, NFT_REG_1)
                          .Number(NFTA_CMP_OP, equal ? NFT_CMP_EQ : NFT_CMP_NEQ)
                          .Nested(NFTA_CMP_DATA, Value(bytes)));
  }

  Rule& Within(uint32_t header, uint32_t offset, std::string_view first, std::string_view last) {
    Add("payload", Attributes()
                       .Number(NFTA_PAYLOAD_DREG, NFT_REG_1)
                       .Number(NFTA_PAYLOAD_BASE, header)
                       .Number(NFTA_PAYLOAD_OFFSET, offset)
                       .Number(NFTA_PAYLOAD_LEN, first.size()));
    return Add("range", Attributes()
                            .Number(NFTA_RANGE_SREG, NFT_REG_1)
                            .Number(NFTA_RANGE_OP, NFT_RANGE_EQ)
                            .Nested(NFTA_RANGE_FROM_DATA, Value(first))
                            .Nested(NFTA_RANGE_TO_DATA, Value(last)));
  }

  Attributes expressions_;
};

void AddChain(const char* name, uint32_t hook, Transaction& transaction) {
  transaction.Add(
      NFT_MSG_NEWCHAIN, NLM_F_CREATE,
      Attributes()
          .Text(NFTA_CHAIN_TABLE, kTable)
          .Text(NFTA_CHAIN_NAME, name)
          .Text(NFTA_CHAIN_TYPE, "nat")
          .Nested(NFTA_CHAIN_HOOK, Attributes()
                                       .Number(NFTA_HOOK_HOOKNUM, hook)
                                       .Number(NFTA_HOOK_PRIORITY, kDestinationNatPriority)));
  Rule().IfTcp(false).Pass().AppendTo(name, transaction);
}

// Only a kernel with the `fib` expression can tell what is addressed to the pod from what the pod
// forwards.
int SetTable(const Plan& plan, bool with_fib) {
  Transaction batch;
  // Deleting a table that is not there would fail the batch.
  const Attributes table = Attributes().Text(NFTA_TABLE_NAME, kTable);
  batch.Add(NFT_MSG_NEWTABLE, NLM_F_CREATE, table);
  batch.Add(NFT_MSG_DELTABLE, 0, table);
  batch.Add(NFT_MSG_NEWTABLE, NLM_F_CREATE, table);

  AddChain(kOutbound, NF_INET_LOCAL_OUT, batch);
  Rule().IfUser(plan.user).IfTo(Network{kProofAddress}).Redirect().AppendTo(kOutbound, batch);
  Rule().IfUser(plan.user).Pass().AppendTo(kOutbound, batch);
  Rule().IfByLoopback().Pass().AppendTo(kOutbound, batch);
  for (const PortRange& ports : plan.skip_outbound_ports) {
    Rule().IfTo(ports).Pass().AppendTo(kOutbound, batch);
  }
  for (const Network& network : plan.skip_outbound_networks) {
    Rule().IfTo(network).Pass().AppendTo(kOutbound, batch);
  }
  Rule().RedirectTo(plan.ports.outbound).AppendTo(kOutbound, batch);

  AddChain(kInbound, NF_INET_PRE_ROUTING, batch);
  for (const PortRange& ports : plan.skip_inbound_ports) {
    Rule().IfTo(ports).Pass().AppendTo(kInbound, batch);
  }
  Rule rest;
  if (with_fib) rest.IfToThisHost();
  rest.RedirectTo(plan.ports.inbound).AppendTo(kInbound, batch);
  return std::move(batch).Commit();
}

}  // namespace

absl::Status InstallRules(const Plan& plan) {
  int error = SetTable(plan, /*with_fib=*/true);
  if (error == ENOENT) error = SetTable(plan, /*with_fib=*/false);  // An unknown expression.
  if (error == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot set the capture rules: ", std::strerror(error),
      error == EPERM ? "; this needs root with the NET_ADMIN capability"
                     : "; this needs Linux 5.2 or later, with nf_tables, nft_chain_nat and "
                       "nft_redir"));
}

}  // namespace outrider::capture
