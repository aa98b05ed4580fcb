import java.util.ArrayList;

/** Usage: Services FAMILY SECONDS SEED LEAK, where LEAK is the total of bytes to lose. The family is the collector. */
public class Services {
    public static void main(String[] args) throws InterruptedException {
        int ticks = Integer.parseInt(args[1]) * 20, leak = Integer.parseInt(args[3]);
        var random = new java.util.Random(Long.parseLong(args[2]));
        var lost = new ArrayList<byte[]>();
        var sessions = new byte[100][];
        for (int tick = 0; tick < ticks; tick++) {
            for (int i = 0; i < 30; i++) sessions[random.nextInt(100)] = new byte[random.nextInt(20000)];
            if (leak > 0) lost.add(new byte[leak / ticks]);
            Thread.sleep(50);
        }
    }
}
