import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;

/** A parallel stream that keeps the compiler and the collector busy. */
public class Streams {
    public static void main(String[] arguments) {
        var counts = new ConcurrentHashMap<String, Integer>();
        IntStream.range(0, 6_000_000).parallel()
            .forEach(n -> counts.merge(Integer.toHexString(n % 100_003), 1, Integer::sum));
        System.out.println(counts.size());
    }
}
