package caravan.spark;

import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.channels.ReadableByteChannel;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowStreamReader;
import org.apache.spark.sql.util.ArrowUtils;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** Reads an Arrow stream, and not a byte past its end. It leaves the source open. */
final class Batches implements AutoCloseable {
  private final BufferAllocator allocator =
      ArrowUtils.rootAllocator().newChildAllocator("caravan", 0, Long.MAX_VALUE);
  private final ArrowStreamReader reader;

  Batches(InputStream source) {
    reader = new ArrowStreamReader(new LargeReads(source), allocator);
  }

  /** Null at the end. A batch lasts until the next call. */
  ColumnarBatch next() throws IOException {
    if (!reader.loadNextBatch()) {
      return null;
    }
    VectorSchemaRoot root = reader.getVectorSchemaRoot();
    ColumnVector[] columns =
        root.getFieldVectors().stream().map(DirectVector::of).toArray(ColumnVector[]::new);
    return new ColumnarBatch(columns, root.getRowCount());
  }

  @Override
  public void close() throws IOException {
    reader.close();
    allocator.close();
  }

  /** The JDK's own adapter makes a system call for each 8 KiB. */
  private static final class LargeReads implements ReadableByteChannel {
    private final InputStream source;
    private final byte[] bytes = new byte[64 << 10];

    LargeReads(InputStream source) {
      this.source = source;
    }

    @Override
    public int read(ByteBuffer target) throws IOException {
      int size = source.read(bytes, 0, Math.min(bytes.length, target.remaining()));
      if (size < 0) {
        // Arrow would take this for the end of a whole stream.
        throw new IOException("the rows were cut short");
      }
      target.put(bytes, 0, size);
      return size;
    }

    @Override
    public boolean isOpen() {
      return true;
    }

    @Override
    public void close() {}
  }
}
