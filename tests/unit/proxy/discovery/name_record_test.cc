#include "proxy/discovery/name_record.h"

#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <vector>

namespace outrider::discovery {
namespace {

using namespace std::chrono_literals;

constexpr MonotonicTime kStart = MonotonicTime() + 1h;

std::vector<Address> Addresses(const std::vector<std::string>& hosts) {
  std::vector<Address> addresses;
  for (const std::string& host : hosts) addresses.push_back(Address::Resolve({host, 80})->front());
  return addresses;
}

NameAnswer Found(const std::vector<std::string>& hosts, Duration ttl = 30s) {
  return {.name = "a.first", .addresses = Addresses(hosts), .ttl = ttl};
}

NameAnswer Failed() { return {.unknown = {{"a.first", AF_INET}, {"a.first", AF_INET6}}}; }

TEST(NameRecord, AnAnswerHoldsForItsTtlWithinBounds) {
  NameRecord record;
  const std::vector<std::string> shuffled = {"10.0.0.2", "10.0.0.1", "10.0.0.2"};
  EXPECT_EQ(record.Update(Found(shuffled, 30s), kStart), 30s);
  EXPECT_EQ(record.Update(Found(shuffled, 0s), kStart), 1s);
  EXPECT_EQ(record.Update(Found(shuffled, 1h), kStart), 60s);
  EXPECT_EQ(record.addresses(), Addresses({"10.0.0.1", "10.0.0.2"}));
}

TEST(NameRecord, AFamilyWhoseQueryFailedKeepsItsAddressesAndIsSoonAskedAgain) {
  NameRecord record(Addresses({"10.0.0.1", "fd00::1"}));
  NameAnswer half = Found({"fd00::2"});
  half.unknown = {{"a.first", AF_INET}};
  EXPECT_EQ(record.Update(half, kStart), 1s);
  EXPECT_EQ(record.addresses(), Addresses({"10.0.0.1", "fd00::2"}));
  record.Update(Found({"fd00::2"}), kStart);
  EXPECT_EQ(record.addresses(), Addresses({"fd00::2"}));
}

TEST(NameRecord, TheFailureOfAnotherNameOfTheSearchListKeepsNothing) {
  NameRecord record;
  record.Update(Found({"10.0.0.1"}), kStart);
  NameAnswer answer = Found({"10.0.0.2"});
  answer.unknown = {{"a.other", AF_INET}};
  EXPECT_EQ(record.Update(answer, kStart), 30s);
  EXPECT_EQ(record.addresses(), Addresses({"10.0.0.2"}));
}

TEST(NameRecord, ALaterNameOfTheSearchListIsTakenOnlyIfTheFirstIsDenied) {
  NameRecord record;
  record.Update(Found({"10.0.0.1"}), kStart);
  NameAnswer later = Failed();
  later.name = "a.second";
  later.addresses = Addresses({"10.0.0.2"});
  record.Update(later, kStart);
  EXPECT_EQ(record.addresses(), Addresses({"10.0.0.1"}));
  later.unknown.clear();
  record.Update(later, kStart);
  EXPECT_EQ(record.addresses(), Addresses({"10.0.0.2"}));
}

TEST(NameRecord, OnlyAMinuteOfDenialDropsWhatDnsGave) {
  NameRecord record(Addresses({"10.0.0.1"}));
  const NameAnswer denial;
  for (const auto after : {0s, 100s}) record.Update(denial, kStart + after);
  EXPECT_EQ(record.addresses().size(), 1);
  record.Update(Found({"10.0.0.2"}), kStart + 1h);
  for (const auto after : {2h, 3h}) record.Update(Failed(), kStart + after);
  for (const auto after : {0s, 59s}) record.Update(denial, kStart + 4h + after);
  EXPECT_EQ(record.addresses().size(), 1);
  EXPECT_EQ(record.Update(denial, kStart + 4h + 60s), 5s);
  EXPECT_TRUE(record.addresses().empty());
}

}  // namespace
}  // namespace outrider::discovery
