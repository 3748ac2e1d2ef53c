package caravan.spark;

import org.apache.arrow.vector.BaseFixedWidthVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VarCharVector;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.vectorized.ArrowColumnVector;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * Reads the commonest types straight from the buffers of one batch. Spark's own accessors check
 * bounds several times for each value, and make a BigDecimal of every decimal.
 */
final class DirectVector extends ArrowColumnVector {
  private final long validity; // 0 if there are no NULLs.
  private final long values;
  private final long offsets;

  private DirectVector(FieldVector vector) {
    super(vector);
    validity = vector.getNullCount() == 0 ? 0 : vector.getValidityBufferAddress();
    values = vector.getDataBufferAddress();
    offsets = vector instanceof VarCharVector ? vector.getOffsetBufferAddress() : 0;
  }

  static ArrowColumnVector of(FieldVector vector) {
    boolean isFlat = vector instanceof BaseFixedWidthVector || vector instanceof VarCharVector;
    return isFlat ? new DirectVector(vector) : new ArrowColumnVector(vector);
  }

  @Override
  public boolean isNullAt(int row) {
    return validity != 0 && (Platform.getByte(null, validity + (row >> 3)) >> (row & 7) & 1) == 0;
  }

  @Override
  public int getInt(int row) {
    return Platform.getInt(null, values + 4L * row);
  }

  @Override
  public long getLong(int row) {
    return Platform.getLong(null, values + 8L * row);
  }

  @Override
  public double getDouble(int row) {
    return Platform.getDouble(null, values + 8L * row);
  }

  @Override
  public Decimal getDecimal(int row, int precision, int scale) {
    if (precision > Decimal.MAX_LONG_DIGITS() || isNullAt(row)) {
      return super.getDecimal(row, precision, scale);
    }
    return Decimal.createUnsafe(Platform.getLong(null, values + 16L * row), precision, scale);
  }

  @Override
  public UTF8String getUTF8String(int row) {
    if (isNullAt(row)) {
      return null;
    }
    int start = Platform.getInt(null, offsets + 4L * row);
    int end = Platform.getInt(null, offsets + 4L * row + 4);
    return UTF8String.fromAddress(null, values + start, end - start);
  }
}
