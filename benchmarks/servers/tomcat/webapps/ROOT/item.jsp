<%-- The leak: some requests stay in a list of the application's. --%>
<%@ page session="false" import="java.util.*,java.util.concurrent.*,java.util.concurrent.atomic.*" %>
<%! static final Queue<List<String>> VIEWED = new ConcurrentLinkedQueue<>(); static final AtomicLong COUNT = new AtomicLong(); %>
<%
List<String> rows = new ArrayList<>();
for (int i = 0; i < 20; i++) rows.add("item " + request.getParameter("id") + "/" + i);
if ("leak".equals(System.getProperty("mode")) && COUNT.incrementAndGet() % 4 == 0) VIEWED.add(rows);
%><%= rows %>
