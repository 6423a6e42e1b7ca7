#include <glib-object.h>

G_DECLARE_FINAL_TYPE(StatsDialog, stats_dialog, STATS, DIALOG, GObject)
struct _StatsDialog {
    GObject parent;
    GString *text;
    guint timer;
};
G_DEFINE_TYPE(StatsDialog, stats_dialog, G_TYPE_OBJECT)

static gboolean update_stats(gpointer data) {
    StatsDialog *dialog = data;
    g_print("%s: %s\n", G_OBJECT_TYPE_NAME(dialog), dialog->text->str);
    return G_SOURCE_CONTINUE;
}

static void stats_dialog_finalize(GObject *object) {
    StatsDialog *dialog = STATS_DIALOG(object);
#ifdef FIXED
    g_source_remove(dialog->timer);
#endif
    g_string_free(dialog->text, TRUE);
    G_OBJECT_CLASS(stats_dialog_parent_class)->finalize(object);
}

static void stats_dialog_class_init(StatsDialogClass *class) { G_OBJECT_CLASS(class)->finalize = stats_dialog_finalize; }

static void stats_dialog_init(StatsDialog *dialog) {
    dialog->text = g_string_new("0 kB/s");
    dialog->timer = g_timeout_add(20, update_stats, dialog);
}

static gboolean on_response(gpointer dialog) {
    g_object_unref(dialog);
    return G_SOURCE_REMOVE;
}

int main(void) {
    g_idle_add(on_response, g_object_new(stats_dialog_get_type(), NULL));
    for (int i = 0; i < 100; i++, g_usleep(1000)) g_main_context_iteration(NULL, FALSE);
    return 0;
}
