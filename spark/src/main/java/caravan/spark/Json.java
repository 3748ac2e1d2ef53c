package caravan.spark;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.util.Locale;
import java.util.Map;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.GeneralScalarExpression;
import org.apache.spark.sql.connector.expressions.Literal;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.aggregate.Count;
import org.apache.spark.sql.connector.expressions.aggregate.CountStar;
import org.apache.spark.sql.connector.expressions.aggregate.Max;
import org.apache.spark.sql.connector.expressions.aggregate.Min;
import org.apache.spark.sql.connector.expressions.aggregate.Sum;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;

/** Spark's options, types and expressions as the program takes them, with no judging. */
final class Json {
  private static final ObjectMapper MAPPER = new ObjectMapper();

  private Json() {}

  static ObjectNode object() {
    return MAPPER.createObjectNode();
  }

  static ObjectNode parse(String text) {
    try {
      return (ObjectNode) MAPPER.readTree(text);
    } catch (IOException | ClassCastException error) {
      // The cause would quote the text.
      throw new CaravanException("caravan gave an answer that makes no sense", "");
    }
  }

  /** What every request starts from. */
  static ObjectNode request(Map<String, String> options) {
    ObjectNode request = object();
    ObjectNode named = request.putObject("options");
    options.forEach(
        (name, value) -> {
          if (value != null) {
            named.put(name.toLowerCase(Locale.ROOT), value);
          }
        });
    return request;
  }

  static ArrayNode fields(StructType schema) {
    ArrayNode fields = MAPPER.createArrayNode();
    for (StructField field : schema.fields()) {
      fields.addObject().put("name", field.name()).put("type", nameOf(field.dataType()));
    }
    return fields;
  }

  static StructType schema(JsonNode fields) {
    StructField[] schema = new StructField[fields.size()];
    for (int i = 0; i < schema.length; i++) {
      DataType type = typeOf(fields.get(i).get("type").asText());
      schema[i] = DataTypes.createStructField(fields.get(i).get("name").asText(), type, true);
    }
    return new StructType(schema);
  }

  static ArrayNode expressions(Expression[] expressions) {
    ArrayNode list = MAPPER.createArrayNode();
    for (Expression expression : expressions) {
      describe(expression, list.addObject());
    }
    return list;
  }

  private static String nameOf(DataType type) {
    return type instanceof ArrayType
        ? nameOf(((ArrayType) type).elementType()) + "[]"
        : type.typeName();
  }

  private static DataType typeOf(String name) {
    return name.endsWith("[]")
        ? DataTypes.createArrayType(typeOf(name.substring(0, name.length() - 2)))
        : DataType.fromJson('"' + name + '"');
  }

  private static void describe(Expression expression, ObjectNode json) {
    json.put("op", "unknown");
    if (expression instanceof NamedReference) {
      String[] path = ((NamedReference) expression).fieldNames();
      json.put("op", path.length == 1 ? "column" : "unknown").put("text", path[0]);
    } else if (expression instanceof Literal) {
      Literal<?> literal = (Literal<?>) expression;
      if (literal.value() != null) {
        json.put("op", "literal").put("type", nameOf(literal.dataType()));
        json.put("text", textOf(literal.value()));
      }
    } else {
      json.set("args", expressions(expression.children()));
      if (expression instanceof GeneralScalarExpression) {
        json.put("op", ((GeneralScalarExpression) expression).name());
      } else if (expression instanceof CountStar) {
        json.put("op", "COUNT");
      } else if (expression instanceof Count) {
        json.put("op", "COUNT").put("distinct", ((Count) expression).isDistinct());
      } else if (expression instanceof Sum) {
        json.put("op", "SUM").put("distinct", ((Sum) expression).isDistinct());
      } else if (expression instanceof Min || expression instanceof Max) {
        json.put("op", expression instanceof Min ? "MIN" : "MAX");
      }
    }
  }

  private static String textOf(Object value) {
    if (value instanceof UTF8String) {
      return textOf(((UTF8String) value).getBytes());
    } else if (value instanceof byte[]) {
      StringBuilder hex = new StringBuilder();
      for (byte each : (byte[]) value) {
        hex.append(Character.forDigit(each >> 4 & 15, 16))
            .append(Character.forDigit(each & 15, 16));
      }
      return hex.toString();
    } else if (value instanceof Decimal) {
      return ((Decimal) value).toJavaBigDecimal().toPlainString();
    } else if (value instanceof Float) {
      return Double.toString((Float) value);
    }
    return value.toString();
  }
}
