// discard BROKERS TOPIC PARTITIONS MESSAGES [PROPERTY VALUE]...
//
// Reads so many messages as fast as librdkafka can, and does nothing with them. It joins no group
// and checks no checksum.

#include <librdkafka/rdkafka.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  std::vector<std::string> properties{"bootstrap.servers",
                                      arguments.at(0),
                                      "group.id",
                                      "discard",
                                      "enable.auto.commit",
                                      "false",
                                      "enable.auto.offset.store",
                                      "false"};
  properties.insert(properties.end(), arguments.begin() + 4, arguments.end());
  rd_kafka_conf_t* const conf = rd_kafka_conf_new();
  for (size_t i = 0; i < properties.size(); i += 2) {
    if (rd_kafka_conf_set(conf, properties[i].c_str(), properties.at(i + 1).c_str(), nullptr, 0) !=
        RD_KAFKA_CONF_OK) {
      return EXIT_FAILURE;
    }
  }
  rd_kafka_t* const client = rd_kafka_new(RD_KAFKA_CONSUMER, conf, nullptr, 0);
  rd_kafka_poll_set_consumer(client);
  auto* const partitions = rd_kafka_topic_partition_list_new(0);
  for (int number = 0; number < std::stoi(arguments.at(2)); ++number) {
    rd_kafka_topic_partition_list_add(partitions, arguments.at(1).c_str(), number)->offset = 0;
  }
  rd_kafka_assign(client, partitions);

  rd_kafka_queue_t* const queue = rd_kafka_queue_get_consumer(client);
  std::array<rd_kafka_message_t*, 1024> batch{};
  for (int64_t left = std::stoll(arguments.at(3)); left > 0;) {
    const ssize_t count = rd_kafka_consume_batch_queue(queue, 20, batch.data(), batch.size());
    for (rd_kafka_message_t* const message : std::span(batch).first(count)) {
      if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        std::fputs(rd_kafka_message_errstr(message), stderr);
        std::_Exit(EXIT_FAILURE);
      }
      rd_kafka_message_destroy(message);
      --left;
    }
  }
  std::_Exit(EXIT_SUCCESS);  // Not even a goodbye is counted.
}
