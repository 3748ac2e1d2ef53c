package caravan.spark;

import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.SupportsTruncate;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;
import org.apache.spark.sql.internal.connector.SupportsStreamingUpdateAsAppend;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** A streaming sink. Each epoch is a {@link Load}, published together with its number. */
final class StreamLoad implements Write, StreamingWrite {
  private final CaseInsensitiveStringMap options;
  private final LogicalWriteInfo info;
  private final String mode;
  private Load load;

  private StreamLoad(CaseInsensitiveStringMap options, LogicalWriteInfo info, String mode) {
    this.options = options;
    this.info = info;
    this.mode = mode;
  }

  static WriteBuilder builder(CaseInsensitiveStringMap options, LogicalWriteInfo info) {
    class Appending implements SupportsTruncate {
      private String mode = "append";

      @Override
      public WriteBuilder truncate() {
        mode = "overwrite";
        return this;
      }

      @Override
      public Write build() {
        return new StreamLoad(options, info, mode);
      }
    }

    // Without a key, the output mode update would leave a row's old versions beside the new.
    class Merging extends Appending implements SupportsStreamingUpdateAsAppend {}

    return options.containsKey("mergeKey") ? new Merging() : new Appending();
  }

  @Override
  public StreamingWrite toStreaming() {
    return this;
  }

  @Override
  public StreamingDataWriterFactory createStreamingWriterFactory(PhysicalWriteInfo partitions) {
    load = new Load(options, info.schema(), mode);
    return load.writers();
  }

  /** The receipts choose between attempts. Spark's coordinator would fail a stage instead. */
  @Override
  public boolean useCommitCoordinator() {
    return false;
  }

  @Override
  public void commit(long epoch, WriterCommitMessage[] parts) {
    try (Load staged = load) {
      staged.publish(parts, Json.object().put("stream", info.queryId()).put("epoch", epoch));
    }
  }

  @Override
  public void abort(long epoch, WriterCommitMessage[] parts) {
    if (load != null) {
      load.close();
    }
  }
}
