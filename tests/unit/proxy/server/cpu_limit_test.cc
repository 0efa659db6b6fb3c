#include "proxy/server/cpu_limit.h"

#include <gtest/gtest.h>

#include <fstream>
#include <string>

namespace outrider {
namespace {

class CpuLimitTest : public ::testing::Test {
 protected:
  ~CpuLimitTest() override { std::filesystem::remove_all(root_); }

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

TEST_F(CpuLimitTest, V2GivesTheQuotaOverThePeriod) {
  Write("proc/self/cgroup", "0::/");
  Write("sys/fs/cgroup/cpu.max", "75000 50000");
  EXPECT_EQ(CpuLimit(root_), 1.5);
}

TEST_F(CpuLimitTest, V2TakesTheTightestOfTheGroupAndThoseAboveIt) {
  Write("proc/self/cgroup", "0::/pods/pod:1/container");
  Write("sys/fs/cgroup/pods/cpu.max", "800000 100000");
  Write("sys/fs/cgroup/pods/pod:1/cpu.max", "300000 100000");
  Write("sys/fs/cgroup/pods/pod:1/container/cpu.max", "max 100000");
  Write("sys/fs/cgroup/pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(CpuLimit(root_), 3);
}

TEST_F(CpuLimitTest, V1FollowsTheCpuControllerAndNoOther) {
  Write("proc/self/cgroup", "5:cpuset:/other\n4:cpuacct,cpu:/ours\n1:name=systemd:/other\n0::/");
  WriteV1("", "-1");
  WriteV1("/ours", "250000");
  WriteV1("/other", "100000");
  EXPECT_EQ(CpuLimit(root_), 2.5);
}

TEST_F(CpuLimitTest, AContainerThatSeesTheHostsPathFindsItsGroupAtTheRoot) {
  Write("proc/self/cgroup", "4:cpu,cpuacct:/docker/0123abcd");
  WriteV1("", "100000");
  EXPECT_EQ(CpuLimit(root_), 1);
}

TEST_F(CpuLimitTest, IsAbsentWithNoQuotaOrNoUsableFiles) {
  EXPECT_EQ(CpuLimit(root_), std::nullopt);
  Write("proc/self/cgroup", "nonsense\n4:cpu:/\n0::/");
  WriteV1("", "-1");
  for (const char* text : {"max 100000", "", "100000", "100000 0"}) {
    Write("sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(CpuLimit(root_), std::nullopt) << text;
  }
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
}  // namespace outrider
