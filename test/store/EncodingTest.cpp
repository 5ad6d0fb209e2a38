#include "jit/store/Encoding.h"

#include <gmock/gmock.h>

namespace hotshape {
namespace {

TEST(Encoding, AnUnknownElementTypeIsRefused) {
  Plan plan;
  plan.signature.inputs.push_back({"x", ElementType::F64, {}});
  std::vector<Blob> blobs;
  std::string bytes = encodePlan({std::make_shared<const Plan>(plan)}, blobs);
  EXPECT_EQ(decodePlan(bytes, blobs).plan->signature.inputs.at(0).type, ElementType::F64);
  ++bytes.at(bytes.find("type") + 4);
  EXPECT_THAT([&] { decodePlan(bytes, blobs); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("element type")));
}

TEST(Encoding, DeepNestingIsRefused) {
  std::string listsInLists(1'000'000, '\x91');
  EXPECT_THAT([&] { decodeManifest(listsInLists); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("nests deeper")));
}

} // namespace
} // namespace hotshape
