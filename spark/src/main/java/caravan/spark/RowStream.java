package caravan.spark;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.channels.WritableByteChannel;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowStreamWriter;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.execution.arrow.ArrowWriter;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.ArrowUtils;

/** Writes rows to a child as an Arrow stream. */
final class RowStream implements AutoCloseable {
  private static final int BATCH_BYTES = 512 << 10;

  private final BufferAllocator allocator =
      ArrowUtils.rootAllocator().newChildAllocator("caravan", 0, Long.MAX_VALUE);
  private final Child child;
  private final Gathering pipe;
  private final VectorSchemaRoot root;
  private final ArrowWriter rows;
  private final ArrowStreamWriter stream;
  private long bytes;

  RowStream(StructType schema, Child child) {
    this.child = child;
    pipe = new Gathering(child.input());
    root = VectorSchemaRoot.create(ArrowUtils.toArrowSchema(schema, "UTC", true, false), allocator);
    rows = ArrowWriter.create(root);
    stream = new ArrowStreamWriter(root, null, pipe);
  }

  void write(InternalRow row) {
    rows.write(row);
    bytes += row instanceof UnsafeRow ? ((UnsafeRow) row).getSizeInBytes() : 64L * row.numFields();
    if (bytes >= BATCH_BYTES) {
      send(false);
    }
  }

  void end() {
    send(true);
  }

  @Override
  public void close() {
    root.close();
    allocator.close();
  }

  private void send(boolean isLast) {
    try {
      if (bytes > 0) {
        rows.finish();
        stream.writeBatch();
        rows.reset();
        bytes = 0;
      }
      if (isLast) {
        stream.end();
      }
      pipe.flush();
    } catch (IOException error) {
      throw child.explain(error);
    }
  }

  /** Arrow writes many small pieces, and each that reaches the pipe wakes the child. */
  private static final class Gathering implements WritableByteChannel {
    private final OutputStream target;
    private final byte[] bytes = new byte[128 << 10];
    private int size;

    Gathering(OutputStream target) {
      this.target = target;
    }

    @Override
    public int write(ByteBuffer source) throws IOException {
      int taken = Math.min(source.remaining(), bytes.length - size);
      source.get(bytes, size, taken);
      size += taken;
      if (size == bytes.length) {
        flush();
      }
      return taken;
    }

    void flush() throws IOException {
      target.write(bytes, 0, size);
      target.flush();
      size = 0;
    }

    @Override
    public boolean isOpen() {
      return true;
    }

    @Override
    public void close() {}
  }
}
