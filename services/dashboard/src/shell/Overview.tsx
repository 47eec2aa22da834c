import { LayoutGrid, Plus, X } from "lucide-react";
import { Link } from "wouter";
import { usePanels } from "../panels/registry";
import { Button } from "../ui/Button";
import { Menu, MenuItem } from "../ui/Menu";
import { Card, Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { Guarded } from "./Guarded";
import { useLayout } from "./layout";
import style from "./Overview.module.css";

export function Overview() {
  const hidden = useLayout((layout) => layout.hidden);
  const panels = usePanels();
  const closed = panels.filter(({ id }) => hidden.includes(id));
  const shown = panels.filter(({ id }) => !hidden.includes(id));
  const add = closed.length > 0 && (
    <Menu align="end" button={<Button icon={Plus}>Add</Button>}>
      {closed.map(({ id, title, icon }) => (
        <MenuItem
          key={id}
          icon={icon}
          onSelect={() => useLayout.setState({ hidden: hidden.filter((each) => each !== id) })}
        >
          {title}
        </MenuItem>
      ))}
    </Menu>
  );
  return (
    <Page title="Overview" actions={add}>
      {!shown.length && (
        <Empty icon={LayoutGrid} title="Every summary is closed">
          Add brings one back.
        </Empty>
      )}
      <div className={style.cards}>
        {shown.map(({ id, title, icon: Icon, Summary }) => (
          <Card key={id} className={style.card}>
            <div className="row">
              <Icon className="muted" />
              <h2 className="grow">
                <Link href={`/${id}`}>{title}</Link>
              </h2>
              <Button
                icon={X}
                label={`Close ${title}`}
                onClick={() => useLayout.setState({ hidden: [...hidden, id] })}
              />
            </div>
            <Guarded>
              <Summary />
            </Guarded>
          </Card>
        ))}
      </div>
    </Page>
  );
}
