#include "proxy/server/cgroup.h"

#include <gtest/gtest.h>

#include <fstream>
#include <string>

namespace outrider::server {
namespace {

class CgroupTest : public ::testing::Test {
 protected:
  ~CgroupTest() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << "\n";
  }

  void WriteV1(const std::string& group, const std::string& quota) {
    Write("sys/fs/cgroup/cpu" + group + "/cpu.cfs_quota_us", quota);
    Write("sys/fs/cgroup/cpu" + group + "/cpu.cfs_period_us", "100000");
  }

  const std::filesystem::path root_ = ::testing::TempDir() + "cgroups";
};

TEST_F(CgroupTest, V2GivesTheQuotaOverThePeriod) {
  Write("proc/self/cgroup", "0::/");
  Write("sys/fs/cgroup/cpu.max", "75000 50000");
  EXPECT_EQ(CpuLimit(root_), 1.5);
}

TEST_F(CgroupTest, V2TakesTheTightestOfTheGroupAndThoseAboveIt) {
  Write("proc/self/cgroup", "0::/pods/pod:1/container");
  Write("sys/fs/cgroup/pods/cpu.max", "800000 100000");
  Write("sys/fs/cgroup/pods/pod:1/cpu.max", "300000 100000");
  Write("sys/fs/cgroup/pods/pod:1/container/cpu.max", "max 100000");
  Write("sys/fs/cgroup/pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(CpuLimit(root_), 3);
}

TEST_F(CgroupTest, V1FollowsTheCpuControllerAndNoOther) {
  Write("proc/self/cgroup", "5:cpuset:/other\n4:cpuacct,cpu:/ours\n1:name=systemd:/other\n0::/");
  WriteV1("", "-1");
  WriteV1("/ours", "250000");
  WriteV1("/other", "100000");
  EXPECT_EQ(CpuLimit(root_), 2.5);
}

TEST_F(CgroupTest, AContainerThatSeesTheHostsPathFindsItsGroupAtTheRoot) {
  Write("proc/self/cgroup", "4:cpu,cpuacct:/docker/0123abcd");
  WriteV1("", "100000");
  EXPECT_EQ(CpuLimit(root_), 1);
}

TEST_F(CgroupTest, IsAbsentWithNoQuotaOrNoUsableFiles) {
  EXPECT_EQ(CpuLimit(root_), std::nullopt);
  Write("proc/self/cgroup", "nonsense\n4:cpu:/\n0::/");
  WriteV1("", "-1");
  for (const char* text : {"max 100000", "", "100000", "100000 0"}) {
    Write("sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(CpuLimit(root_), std::nullopt) << text;
  }
}

TEST_F(CgroupTest, ThrottlingIsThatOfTheTightestGroupInEitherVersionsUnit) {
  EXPECT_FALSE(ReadCpuThrottling(root_));
  Write("proc/self/cgroup", "0::/pod/container");
  Write("sys/fs/cgroup/pod/container/cpu.stat", "nr_periods 1\nnr_throttled 1\nthrottled_usec 1");
  EXPECT_EQ(ReadCpuThrottling(root_).value().periods, 0);
  Write("sys/fs/cgroup/pod/cpu.max", "50000 100000");
  Write("sys/fs/cgroup/pod/cpu.stat",
        "usage_usec 9\nnr_periods 40\nnr_throttled 10\nthrottled_usec 1500000");
  const CpuThrottling v2 = ReadCpuThrottling(root_).value();
  EXPECT_EQ(v2.periods, 40);
  EXPECT_EQ(v2.throttled_periods, 10);
  EXPECT_EQ(v2.throttled_seconds, 1.5);
  Write("proc/self/cgroup", "4:cpu:/");
  WriteV1("", "50000");
  Write("sys/fs/cgroup/cpu/cpu.stat", "nr_periods 4\nnr_throttled 1\nthrottled_time 250000000");
  EXPECT_EQ(ReadCpuThrottling(root_).value().throttled_seconds, 0.25);
}

TEST_F(CgroupTest, MemoryLimitIsTheTightestInEitherVersion) {
  Write("proc/self/cgroup", "0::/pod/container");
  Write("sys/fs/cgroup/pod/container/memory.max", "max");
  EXPECT_EQ(MemoryLimit(root_), std::nullopt);
  Write("sys/fs/cgroup/pod/memory.max", "2000");
  Write("sys/fs/cgroup/memory.max", "3000");
  EXPECT_EQ(MemoryLimit(root_), 2000);
  Write("proc/self/cgroup", "7:memory:/ours");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(MemoryLimit(root_), std::nullopt);
  Write("sys/fs/cgroup/memory/ours/memory.limit_in_bytes", "4096");
  EXPECT_EQ(MemoryLimit(root_), 4096);
}

TEST(DefaultWorkerCount, IsTheLimitRoundedUpWithinTheCores) {
  EXPECT_EQ(DefaultWorkerCount(0.1, 16), 1);
  EXPECT_EQ(DefaultWorkerCount(1, 16), 1);
  EXPECT_EQ(DefaultWorkerCount(4.01, 16), 5);
  EXPECT_EQ(DefaultWorkerCount(64, 16), 16);
}

TEST(DefaultWorkerCount, IsAtMostTwoWithoutALimit) {
  EXPECT_EQ(DefaultWorkerCount(std::nullopt, 16), 2);
  EXPECT_EQ(DefaultWorkerCount(std::nullopt, 1), 1);
}

}  // namespace
}  // namespace outrider::server
