#include "kafka/producer.h"

#include <fmt/format.h>

#include <algorithm>

#include "kafka/handle.h"

namespace caravan::kafka {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kPatience{30};
constexpr int kStepMs = 1000;

void Check(const Handle& handle, std::string_view doing, const OwnedError& error) {
  if (!error) return;
  const auto code = rd_kafka_error_code(error.get());
  const char* const reason = rd_kafka_error_string(error.get());
  // Also what a producer hears when the brokers have timed its transaction out.
  if (code == RD_KAFKA_RESP_ERR__FENCED || code == RD_KAFKA_RESP_ERR__FATAL ||
      code == RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH ||
      code == RD_KAFKA_RESP_ERR_PRODUCER_FENCED) {
    throw Outage(handle.Explain(doing, reason));
  }
  handle.Throw(doing, code, reason);
}

}  // namespace

Producer::Producer(const Access& access, const std::string& transactional_id, int64_t queue_bytes,
                   Job& job)
    : job_(job),
      handle_(std::make_unique<Handle>(
          RD_KAFKA_PRODUCER, access,
          Properties{
              {"compression.type", "lz4"},
              {"partitioner", "murmur2_random"},
              {"queue.buffering.max.kbytes", std::to_string(std::max(queue_bytes >> 10, 1L))},
              {"message.max.bytes", std::to_string(std::clamp(queue_bytes, 1L << 20, 1L << 29))},
              {"linger.ms", "20"},
              {"transaction.timeout.ms", "900000"}},  // The most that brokers allow unasked.
          Properties{{"transactional.id", transactional_id},
                     {"enable.idempotence", "true"},
                     {"acks", "all"}})) {
  Finish("start a transactional producer", rd_kafka_init_transactions);
}

Producer::~Producer() {
  if (open_) const OwnedError ignored(rd_kafka_abort_transaction(handle_->get(), 2 * kStepMs));
}

/// A call that has timed out goes on in the background, and the next one takes it up.
void Producer::Finish(std::string_view doing, const auto& call) {
  for (const auto deadline = Clock::now() + kPatience;; job_.ThrowIfCancelled()) {
    const OwnedError error(call(handle_->get(), kStepMs));
    if (!error || rd_kafka_error_is_retriable(error.get()) == 0 || Clock::now() > deadline) {
      return Check(*handle_, doing, error);
    }
  }
}

void Producer::Send(const std::string& topic, Bytes key, Bytes value) {
  rd_kafka_t* const client = handle_->get();
  if (!open_)
    Check(*handle_, "begin a transaction", OwnedError(rd_kafka_begin_transaction(client)));
  open_ = true;
  const auto data = [](Bytes bytes) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the library only copies them.
    return bytes ? const_cast<char*>(bytes->data()) : nullptr;
  };
  const auto size = [](Bytes bytes) { return bytes ? bytes->size() : 0; };
  const rd_kafka_vu_t fields[] = {
      {RD_KAFKA_VTYPE_TOPIC, {.cstr = topic.c_str()}},
      {RD_KAFKA_VTYPE_PARTITION, {.i32 = key ? RD_KAFKA_PARTITION_UA : 0}},
      {RD_KAFKA_VTYPE_MSGFLAGS, {.i = RD_KAFKA_MSG_F_COPY}},
      {RD_KAFKA_VTYPE_KEY, {.mem = {data(key), size(key)}}},
      {RD_KAFKA_VTYPE_VALUE, {.mem = {data(value), size(value)}}},
  };
  for (auto waited = std::chrono::milliseconds(0);; waited += std::chrono::milliseconds(2)) {
    const OwnedError error(rd_kafka_produceva(client, fields, std::size(fields)));
    if (!error) return;
    const std::string doing = fmt::format("write {} bytes to topic {}", size(value), topic);
    const auto code = rd_kafka_error_code(error.get());
    // The transaction has failed, and its commit says of what.
    if (code == RD_KAFKA_RESP_ERR__STATE) Finish(doing, rd_kafka_commit_transaction);
    if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL) Check(*handle_, doing, error);
    if (waited > kPatience) handle_->Throw(doing, RD_KAFKA_RESP_ERR__TIMED_OUT);
    job_.Sleep(std::chrono::milliseconds(2));
  }
}

void Producer::Commit() {
  if (open_) Finish("commit a transaction", rd_kafka_commit_transaction);
  open_ = false;
  rd_kafka_poll(handle_->get(), 0);  // Or its reports would pile up.
}

}  // namespace caravan::kafka
