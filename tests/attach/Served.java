// An HTTP server on a free loopback port. It prints its id and port, and ends with its input.
import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.zip.GZIPOutputStream;

public class Served {
    public static void main(String[] arguments) throws Exception {
        var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        server.createContext("/", exchange -> {
            exchange.sendResponseHeaders(200, 0);
            try (var body = new GZIPOutputStream(exchange.getResponseBody())) {
                body.write(exchange.getRequestURI().getPath().repeat(100).getBytes());
            }
        });
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.start();
        System.out.println(ProcessHandle.current().pid());
        System.out.println(server.getAddress().getPort());
        System.in.readAllBytes();
        System.exit(0);
    }
}
