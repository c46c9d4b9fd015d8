import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** Keeps every frame of a film, in buffers that lie outside Java's own heap. */
public class Scene {
    static final List<ByteBuffer> film = new ArrayList<>();

    static ByteBuffer decodeFrame() {
        return ByteBuffer.allocateDirect(1 << 20);
    }

    public static void main(String[] arguments) {
        for (int i = 0; i < 30; i++)
            film.add(decodeFrame());
    }
}
