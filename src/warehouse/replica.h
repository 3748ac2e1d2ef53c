#pragma once

namespace caravan::warehouse {

class Replica {
 public:
  virtual ~Replica() = default;
};

}  // namespace caravan::warehouse
