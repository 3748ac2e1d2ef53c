#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace caravan::store {

/// Keeps what was used last, up to a total size. Safe from any thread.
template <typename Key, typename Value>
class Cache {
 public:
  explicit Cache(size_t capacity) : capacity_(capacity) {}

  std::shared_ptr<const Value> Find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    items_.splice(items_.begin(), items_, found->second);
    return found->second->value;
  }

  /// The latest stays, however large it is.
  std::shared_ptr<const Value> Put(const Key& key, Value value, size_t size) {
    const std::scoped_lock lock(mutex_);
    if (index_.contains(key)) return index_[key]->value;
    for (size_ += size; size_ > capacity_ && !items_.empty(); items_.pop_back()) {
      size_ -= items_.back().size;
      index_.erase(items_.back().key);
    }
    items_.push_front({key, std::make_shared<const Value>(std::move(value)), size});
    index_[key] = items_.begin();
    return items_.front().value;
  }

  void Clear() {
    const std::scoped_lock lock(mutex_);
    index_.clear();
    items_.clear();
    size_ = 0;
  }

 private:
  struct Item {
    Key key;
    std::shared_ptr<const Value> value;
    size_t size;
  };

  size_t capacity_;
  std::mutex mutex_;
  size_t size_ = 0;
  std::list<Item> items_;
  std::map<Key, typename std::list<Item>::iterator> index_;
};

}  // namespace caravan::store
