#include "archive/intake/layout.h"

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <gtest/gtest.h>

#include "core/error.h"

namespace caravan::archive::intake {
namespace {

Layout WithPath(const std::string& path) {
  arrow::FieldVector columns = OwnColumns();
  columns.push_back(
      arrow::field("a", arrow::utf8(), arrow::key_value_metadata({"caravan.path"}, {path})));
  return Layout(columns);
}

TEST(Layout, FillsNoColumnWhosePathIsDamaged) {
  EXPECT_EQ(WithPath(R"(["a"])").nodes().back().column, kOwnColumns);
  EXPECT_EQ(WithPath("[]").nodes().back().column, -1);
  EXPECT_THROW(WithPath(R"(["a")"), Error);
  EXPECT_THROW(WithPath("[1]"), Error);
}

}  // namespace
}  // namespace caravan::archive::intake
