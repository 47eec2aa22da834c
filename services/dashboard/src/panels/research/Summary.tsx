import { useRead } from "../../api/queries";
import { count } from "../../ui/format";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";

export default function Summary() {
  const reports = useRead("ListReports", { limit: 1 });
  const library = useRead("GetLibrary", {});
  const feeds = useRead("ListFeeds", { limit: 100 });
  const query = {
    data: reports.data && library.data && feeds.data && { reports: reports.data.total, ...library.data, ...feeds.data },
    error: reports.error ?? library.error ?? feeds.error,
    refetch: () => [reports, library, feeds].map((each) => each.refetch()),
  };
  return (
    <Loaded query={query}>
      {({ reports, documents, passages, feeds, next_cursor }) => (
        <Figures
          figures={[
            ["Reports", count(reports)],
            ["Documents", count(documents)],
            ["Passages", count(passages)],
            ["Feeds", count(feeds.length) + (next_cursor && "+")],
          ]}
        />
      )}
    </Loaded>
  );
}
