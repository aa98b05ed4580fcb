import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.ArrayList;

/** jdk.httpserver, keeping KEPT bytes of each request, with their overhead, up to 300 MB. */
public class Planted {
    public static void main(String[] arguments) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        int size = Integer.parseInt(System.getenv("KEPT"));
        var kept = new ArrayList<byte[]>();
        var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 64);
        server.createContext("/item/", exchange -> {
            // An array has 16 bytes of its own, and the list has 4 for it.
            if (size > 0 && (long) kept.size() * size < 300e6) kept.add(new byte[size - 20]);
            byte[] body = exchange.getRequestURI().getPath().getBytes();
            exchange.sendResponseHeaders(200, body.length);
            try (var out = exchange.getResponseBody()) { out.write(body); }
        });
        server.start();
    }
}
