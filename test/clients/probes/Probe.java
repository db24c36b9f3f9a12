import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The JDBC probe: see ../drivers.py. */
public final class Probe {
  /** One vector in each representation that a program might use. */
  private static final class Query {
    final double[] doubles;
    final float[] floats;
    final Float[] boxed;

    Query(String line) {
      doubles = Arrays.stream(line.split(" ")).mapToDouble(Float::parseFloat).toArray();
      floats = new float[doubles.length];
      boxed = new Float[doubles.length];
      for (int i = 0; i < doubles.length; i++) {
        floats[i] = (float) doubles[i];
        boxed[i] = floats[i];
      }
    }

    Object getParameter(String binding, Connection connection) throws SQLException {
      switch (binding) {
        case "float[]":
          return floats;
        case "double[]":
          return doubles;
        case "createArrayOf":
          return connection.createArrayOf("float4", boxed);
        case "JSON":
          return Arrays.toString(floats);
        default:
          throw new IllegalArgumentException(binding);
      }
    }
  }

  private static List<Integer> fetchIds(PreparedStatement statement) throws SQLException {
    List<Integer> ids = new ArrayList<>();
    try (ResultSet rows = statement.executeQuery()) {
      while (rows.next()) {
        ids.add(rows.getInt(1));
      }
    }
    return ids;
  }

  /** Takes the arguments that ../drivers.py describes. */
  public static void main(String[] args) throws SQLException {
    String binding = args[0];
    String sql = binding.equals("JSON") ? args[1].replace("?", "nnembed_parse(?)") : args[1];
    String url = System.getenv("JDBC_URL") + (args[2].equals("true") ? "" : "&prepareThreshold=0");
    Query[] queries =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))
            .lines()
            .map(Query::new)
            .toArray(Query[]::new);

    try (Connection connection = DriverManager.getConnection(url);
        PreparedStatement statement = connection.prepareStatement(sql)) {
      for (int round = 0; round < Integer.parseInt(args[3]); round++) {
        long start = System.nanoTime();
        List<List<Integer>> resultIds = new ArrayList<>();
        for (Query query : queries) {
          statement.setObject(1, query.getParameter(binding, connection));
          resultIds.add(fetchIds(statement));
        }
        System.out.println(List.of(System.nanoTime() - start, resultIds));
      }
    }
  }
}
