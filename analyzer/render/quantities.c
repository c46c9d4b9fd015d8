#include "analyzer/render/quantities.h"

#include <stdio.h>
#include <string.h>

#include "analyzer/render/chart.h"

struct short_text weights_title(const struct weights *weights)
{
    if (weights->metric == METRIC_LIVE && weights->snapshot == NOT_GIVEN && weights->is_running)
        return (struct short_text){"Live now"};
    if (weights->metric == METRIC_MAPPED && weights->snapshot == NOT_GIVEN && weights->is_running)
        return (struct short_text){"Mapped now"};
    struct short_text title;
    if (weights->snapshot == NOT_GIVEN)
        snprintf(title.text, sizeof title.text, "%s", metric_infos[weights->metric].title);
    else
        snprintf(title.text, sizeof title.text, "%s snapshot %d",
                 weights->metric == METRIC_MAPPED ? "Mapped at" : "At", (int)weights->snapshot);
    return title;
}

struct short_text text_value(enum unit unit, int64_t value)
{
    if (unit == UNIT_COUNT)
        return text_count(value);
    struct short_text result = text_bytes(value);
    if (unit == UNIT_BYTES_PER_SECOND)
        memcpy(strchr(result.text, '\0'), "/s", sizeof "/s");
    return result;
}

struct short_text text_margin(enum unit unit, int64_t margin)
{
    struct short_text result = {""};
    if (margin != UNMEASURED)
        snprintf(result.text, sizeof result.text, " +/- %.26s", text_value(unit, margin).text);
    return result;
}

char *figure_text(enum unit unit, struct figure figure)
{
    struct short_text value = text_value(unit, figure.value), low = text_value(unit, figure.low);
    if (figure.low == figure.high)
        return xstrdup(value.text);
    if (figure.high != UNBOUNDED)
        return xasprintf("%s (%s to %s)", value.text, low.text, text_value(unit, figure.high).text);
    return figure.low == figure.value ? xasprintf("%s (or more)", value.text)
                                      : xasprintf("%s (at least %s)", value.text, low.text);
}

struct short_text text_percent(int64_t part, int64_t whole)
{
    double percent = whole ? 100 * (double)part / (double)whole : 0;
    if (part > 0 && whole > 0 && percent < 0.05)
        return (struct short_text){"<0.1%"};
    if (part < whole && percent >= 99.95)
        return (struct short_text){">99.9%"};
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%.1f%%", percent);
    return result;
}

struct short_text plot_time_text(const struct profile *profile, int64_t time)
{
    if (profile->settings.time_unit == TIME_MS)
        return text_duration(time);
    struct short_text result = text_bytes(time);
    if (profile->settings.time_unit == TIME_INSTRUCTIONS)
        *strchr(result.text, 'B') = time < 1024 ? 'i' : '\0';
    return result;
}

struct short_text snapshot_time_text(const struct profile *profile, const struct snapshot *snapshot)
{
    if (snapshot->time_ns != UNMEASURED)
        return text_duration(snapshot->time_ns);
    return plot_time_text(profile, plot_time(profile, snapshot));
}
