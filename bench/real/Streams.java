import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;

/** A parallel stream that keeps the compiler and the collector busy. */
public class Streams {
    public static void main(String[] arguments) {
        var counts = new ConcurrentHashMap<String, Integer>();
        int size = arguments.length > 0 ? Integer.parseInt(arguments[0]) : 1;
        IntStream.range(0, 6_000_000 * size).parallel()
            .forEach(n -> counts.merge(Integer.toHexString(n % 100_003), 1, Integer::sum));
        System.out.println(counts.size());
    }
}
