import static java.nio.charset.StandardCharsets.UTF_8;

import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileReader;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs Debezium's engine: `relay BROKERS FILE...` into Kafka, once for each file of properties, or
 * `discard COUNT FILE` until that many changes have come.
 */
public class Engines {
  public static void main(String[] arguments) throws Exception {
    if (arguments[0].equals("discard")) {
      discard(Long.parseLong(arguments[1]), load(arguments[2]));
      return;
    }
    Map<String, Object> settings = Map.of("bootstrap.servers", arguments[1]);
    var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    for (int i = 2; i < arguments.length; i++) {
      new Thread(relay(producer, load(arguments[i]))).start();
    }
  }

  static Properties load(String file) throws Exception {
    var properties = new Properties();
    try (var reader = new FileReader(file, UTF_8)) {
      properties.load(reader);
    }
    return properties;
  }

  static void fail(boolean success, String message, Throwable error) {
    System.err.println(message);
    if (error != null) error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  static Runnable relay(KafkaProducer<String, String> producer, Properties properties) {
    DebeziumEngine.ChangeConsumer<ChangeEvent<String, String>> send =
        (events, committer) -> {
          for (var event : events) {
            var record = new ProducerRecord<>(event.destination(), event.key(), event.value());
            for (var header : event.<String>headers()) {
              record.headers().add(header.getKey(), header.getValue().getBytes(UTF_8));
            }
            producer.send(record, (sent, error) -> {
              if (error != null) fail(false, "Kafka refused a message", error);
            });
          }
          producer.flush();
          for (var event : events) committer.markProcessed(event);
          committer.markBatchFinished();
        };
    return DebeziumEngine.create(Json.class, Json.class, Json.class)
        .using(properties)
        .using(Engines::fail)
        .notifying(send)
        .build();
  }

  /** Prints the seconds from the first change to the last. Records are never turned into JSON. */
  static void discard(long count, Properties properties) {
    var seen = new AtomicLong();
    var first = new AtomicLong();
    DebeziumEngine.ChangeConsumer<ChangeEvent<SourceRecord, SourceRecord>> drop =
        (events, committer) -> {
          if (events.isEmpty()) return;
          if (seen.get() == 0) first.set(System.nanoTime());
          if (seen.addAndGet(events.size()) >= count) {
            System.out.println((System.nanoTime() - first.get()) / 1e9);
            Runtime.getRuntime().halt(0);
          }
          committer.markProcessed(events.get(events.size() - 1));
          committer.markBatchFinished();
        };
    DebeziumEngine.create(Connect.class)
        .using(properties)
        .using(Engines::fail)
        .notifying(drop)
        .build()
        .run();
  }
}
