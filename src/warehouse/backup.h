#pragma once

namespace caravan::warehouse {

class Backup {
 public:
  virtual ~Backup() = default;
};

}  // namespace caravan::warehouse
